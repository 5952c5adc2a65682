AWSTemplateFormatVersion: "2010-09-09"
# Left to itself, Ray opens SSH to the world and gives the head all rights over EC2 and S3.
Description: The firewall, the head's rights, the machine image and the results' bucket for segfront's cluster.yaml.

Parameters:
  SshFrom:
    Type: String
    Description: The addresses that may reach SSH, such as 203.0.113.7/32.
    AllowedPattern: '(\d{1,3}\.){3}\d{1,3}/(1[6-9]|2\d|3[0-2])'
    ConstraintDescription: must be an IPv4 range from /16 to /32, such as 203.0.113.7/32
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Description: Ubuntu 24.04 with NVIDIA's driver.
    Default: /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id

Resources:
  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: SSH from one range, and everything between the nodes
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: !Ref SshFrom}

  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !GetAtt Firewall.GroupId
      SourceSecurityGroupId: !GetAtt Firewall.GroupId
      IpProtocol: "-1"

  # Ray uses its first version, so all nodes have one image even after AWS publishes a newer one.
  Node:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: !Sub ${AWS::StackName}-(deploy-cluster/aws-stack.yaml-first)
      LaunchTemplateData:
        ImageId: !Ref Image
        SecurityGroupIds: [!GetAtt Firewall.GroupId]
        MetadataOptions: {HttpTokens: required}

  # Each search keeps a copy of its run folder here. The bucket outlives the nodes and the stack.
  Results:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      # The head cannot delete versions, so for three days any overwrite can be undone.
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          - Status: Enabled
            NoncurrentVersionExpiration: {NoncurrentDays: 3}
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}

  # No iam:PassRole: the workers have no role, and the head cannot give them one.
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: List
                Effect: Allow
                Action: [ec2:DescribeInstances]
                Resource: "*"
              - Sid: LaunchIntoThisCluster
                Effect: Allow
                Action: [ec2:RunInstances]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                Condition:
                  StringEquals: {"aws:RequestTag/ray-cluster-name": !Ref "AWS::StackName"}
              - Sid: PartsOfALaunch
                Effect: Allow
                Action: [ec2:RunInstances]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/${Firewall.GroupId}
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/${Node}
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:image/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:key-pair/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
              - Sid: TagAtLaunch
                Effect: Allow
                Action: [ec2:CreateTags]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                Condition:
                  StringEquals: {"ec2:CreateAction": RunInstances}
              - Sid: ChangeThisCluster
                Effect: Allow
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                Condition:
                  StringEquals: {"aws:ResourceTag/ray-cluster-name": !Ref "AWS::StackName"}
              - Sid: FirstSpotRequestOfTheAccount
                Effect: Allow
                Action: [iam:CreateServiceLinkedRole]
                Resource: "*"
                Condition:
                  StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}
        - PolicyName: results
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: FindTheBucket
                Effect: Allow
                Action: [cloudformation:DescribeStackResource]
                Resource: !Ref AWS::StackId
              - Sid: ListRuns
                Effect: Allow
                Action: [s3:ListBucket]
                Resource: !GetAtt Results.Arn
              - Sid: KeepRuns
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${Results.Arn}/*

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: !Sub ${AWS::StackName}-head
      Roles: [!Ref HeadRole]

Outputs:
  Results:
    Description: The bucket that holds the run folders.
    Value: !Ref Results
